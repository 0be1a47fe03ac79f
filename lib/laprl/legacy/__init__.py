"""What only programs from earlier releases import. It is frozen: nothing of ours uses it."""
