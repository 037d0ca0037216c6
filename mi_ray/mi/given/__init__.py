"""I(x; y | z): what x and y share beyond a third variable."""
