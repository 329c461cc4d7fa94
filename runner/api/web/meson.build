page_assets = custom_target(
  input: files(
    'assets/address.js', 'assets/ansi.js', 'assets/api.js', 'assets/base.css', 'assets/card.js',
    'assets/content.css', 'assets/csv.js', 'assets/dom.js', 'assets/excerpt.js', 'assets/file.js',
    'assets/files.js', 'assets/follower.js', 'assets/format.js', 'assets/icon.svg',
    'assets/icons.js', 'assets/index.html', 'assets/job.js', 'assets/jobs.js', 'assets/json.js',
    'assets/logs.js', 'assets/main.js', 'assets/markdown.js', 'assets/pace.js', 'assets/policy.js',
    'assets/preview.js', 'assets/report.js', 'assets/signin.js', 'assets/text.js',
    'assets/timeline.js', 'assets/views.css', 'assets/widgets.js',
  ),
  output: 'assets.c',
  command: [find_program('python3'), files('embed.py'), '@INPUT@'],
  capture: true,
)

web = declare_dependency(
  link_with: static_library('web',
    files(
      'routes.c',
    ),
    page_assets,
    dependencies: http,
  ),
  dependencies: http,
)
