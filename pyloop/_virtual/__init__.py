"""Virtual time: a loop whose clock jumps over every wait in which nothing outside it works."""
