"""What the learners score. These take too long for `make bench`."""
