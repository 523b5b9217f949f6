"""Generation behind one contract: submit, poll, abort and load weights."""
