"""The scripts that build the SD card image. Those in Python write its notices and gather its source."""
