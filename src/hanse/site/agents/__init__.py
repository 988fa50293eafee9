"""What the site gives its agents, in this process or on other machines, and what it reads from them."""
