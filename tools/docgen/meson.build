docgen = executable('docgen', 'main.c', dependencies: job_spec)
