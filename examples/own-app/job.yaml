# Runs the app in app.yaml: alice asks, and bob tells how many rows his table `visits` has.
apiVersion: kuscia.secretflow/v1alpha1
kind: KusciaJob
metadata: {name: count-visits}
spec:
  initiator: alice
  tasks:
    - alias: count
      appImage: row-count
      parties:
        - {domainID: alice, role: asker}
        - {domainID: bob, role: teller}
      taskInputConfig: '{"sf_input_ids": ["visits"]}'
