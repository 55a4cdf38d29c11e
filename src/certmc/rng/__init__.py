"""Random streams, the draws that kernels take, and the tape that enumerates those draws."""
