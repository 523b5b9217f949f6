"""One reader for each kind of file. `components.data.tables` chooses among them."""
