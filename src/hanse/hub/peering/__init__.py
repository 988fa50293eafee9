"""This hub's peers: who they are, the links to them, and the letters about shared jobs."""
