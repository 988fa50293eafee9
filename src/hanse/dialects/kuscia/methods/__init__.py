"""KusciaAPI's methods: a module for each thing that they act on, and `index` for all of them."""
