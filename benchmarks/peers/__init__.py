"""Other methods for meter data, as plug-ins, to compare the default with."""
