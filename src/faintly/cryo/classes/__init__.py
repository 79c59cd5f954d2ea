"""Class averages, by expectation-maximisation in a Fourier-Bessel basis."""
