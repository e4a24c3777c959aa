"""From the paths that users name to local plain files, each handed to the reader of its format."""
