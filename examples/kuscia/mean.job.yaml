apiVersion: kuscia.secretflow/v1alpha1
kind: KusciaJob
metadata:
  name: mean-age
  namespace: cross-domain
spec:
  initiator: alice
  tasks:
    - alias: mean
      appImage: mean
      parties:
        - {domainID: alice, role: collector}
        - {domainID: alice, role: member}
        - {domainID: bob, role: member}
      taskInputConfig: |
        {
          "column": "age",
          "sf_input_ids": ["alice-people", "bob-people"],
          "sf_output_ids": ["mean-age"],
          "sf_output_uris": ["mean-age.csv"]
        }
