"""The launch recorder's files. native/recorder/format.h lays them out."""
