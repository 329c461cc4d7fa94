jobfs-manifest(5)

# NAME

jobfs-manifest - a job's own description of its files

# SYNOPSIS

_/artifacts/manifest.json_

# DESCRIPTION

A job may write this JSON file, before or after the files that it describes. It
has a *version*, which is 1, and a list of *artifacts*, each with these fields:

*path*
	The file, relative to _/artifacts_ or absolute. It alone is required.

*kind*
	*image*, *table*, *dataset*, *notebook*, *document*, *text*, *archive* or
	*other*. Only a file's bytes can make it an image.

*title*, *caption*
	Text for a reader.

*inline*
	*true* asks that a raster image be shown in place.

*source_files*
	The paths in the sandbox that it was made from. Their hashes go into its
	record.

A fault in the manifest gives the event *artifact.warning*, and never costs a
file. An entry that matches no file gives that event when the job ends.

# EXAMPLE

```
{"version": 1, "artifacts": [
  {"path": "chart.png", "title": "Spending", "inline": true,
   "source_files": ["/inputs/spending.csv"]}
]}
```

# SEE ALSO

*jobfs*(1), and for limits and warnings _docs/types.md_ in the manual
