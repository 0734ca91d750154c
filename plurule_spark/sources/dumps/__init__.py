"""Finding dump files, and reading the few wanted records out of them."""
