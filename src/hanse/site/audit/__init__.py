"""The record of who did what at the site."""
