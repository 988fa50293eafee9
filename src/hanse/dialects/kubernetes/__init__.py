"""Kubernetes: Job, CronJob and PriorityClass, and the pod template that every dialect shares."""
