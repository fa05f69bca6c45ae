"""How results leave the program: as text, figures and files. Labels from the data stay text in each."""
