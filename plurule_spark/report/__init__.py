"""What a workspace holds, for people to read. Nothing in here starts a JVM."""
