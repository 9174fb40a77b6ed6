"""The headers as text: joined into one file, and split into the pieces that a cut is made of."""
