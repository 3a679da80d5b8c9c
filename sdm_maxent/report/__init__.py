"""Figures, HTML pages, and QGIS styles and projects."""
