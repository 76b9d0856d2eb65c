name: dbmine_example
profile: dbmine_example

flags:
  send_anonymous_usage_stats: false
  version_check: false

models:
  dbmine_example:
    # Any program can read a table. A view over a mining function needs dbmine, and fits again at each read.
    +materialized: table
