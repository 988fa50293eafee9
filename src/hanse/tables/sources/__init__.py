"""The places where a site keeps tables: folders, S3 buckets and databases."""
