scdoc = find_program('scdoc', native: true)
foreach page : ['jobfs.1', 'jobfsd.8', 'jobfs-config.5', 'jobfs-manifest.5', 'jobfs-policy.5', 'jobfs-store.5']
  # docgen fills in the job options and the limits.
  source = custom_target(input: page + '.scd', output: page + '.scd', capture: true,
    command: [docgen, 'man', '@INPUT@'],
  )
  custom_target(page,
    input: source, output: page, command: scdoc, feed: true, capture: true,
    install: true, install_dir: get_option('mandir') / 'man' + page.split('.')[1],
  )
endforeach
