"""The four stages of adjustment: encode, fit, calibrate and overlap."""
