"""The configuration formats of Koordinator and Katalyst, read into the model."""
