"""From the times of rows to the numbers of samples, and back."""
