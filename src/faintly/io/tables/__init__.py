"""Tables that people type, and those written for them."""
