"""Kuscia's DataMesh: a server for each attempt, which knows that attempt's tables and no others."""
