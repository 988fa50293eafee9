"""A command, a graph and a failure."""

import hanse

with hanse.Client() as client:
    job = client.run(["echo", "hello"], cpu=0.1)
    job.wait()
    print(job.logs(), end="")

    steps = [
        hanse.Step("fetch", ["sh", "-c", "echo 21 > $HANSE_JOB_DIR/n"], cpu=0.1),
        hanse.Step("double", ["sh", "-c", "echo $((2 * $(cat $HANSE_JOB_DIR/n)))"], cpu=0.1, after=["fetch"]),
    ]
    for line in client.run_graph(steps).follow_logs(task="double"):
        print(line)

    try:
        client.run(["sh", "-c", "exit 3"], cpu=0.1).wait()
    except hanse.JobFailed as failure:
        print(failure)
