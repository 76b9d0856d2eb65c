"""The release. Workers are asked for it too."""

VERSION = "0.2.0"
