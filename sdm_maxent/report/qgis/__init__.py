"""QGIS styles and projects."""
