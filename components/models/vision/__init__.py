"""What vision-language models need besides their text tower."""
