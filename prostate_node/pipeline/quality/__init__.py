"""Judge which part of the gland the images can show, before any detector looks at them."""
