"""Random streams, the draws that kernels take from them, and the tape that enumerates those draws."""
