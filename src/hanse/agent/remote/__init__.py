"""An agent on another machine than its site."""
