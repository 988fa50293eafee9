"""Volcano: Job, Queue, JobTemplate, JobFlow and CronJob."""
