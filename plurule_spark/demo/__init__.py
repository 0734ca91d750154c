"""A small synthetic archive that exercises every stage."""
