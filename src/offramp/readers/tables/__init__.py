"""Tables as people save them, read into named columns in fixed units."""
