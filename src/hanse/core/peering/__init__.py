"""Jobs that span hubs. The initiator's hub leads; every other keeps a copy, and owns its approvals and seats."""
