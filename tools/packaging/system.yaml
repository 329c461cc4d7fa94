# The settings of the system's store: see jobfs-config(5).
# After a change, run: systemctl restart jobfs

mount:
  path: /run/jobfs/system
  jobs_path: /jobs
  group: jobfs      # may read every job there

control:
  group: jobfs      # may run jobs, and read and remove every job

# limits: {store_bytes: 500GiB, memory: 4GiB, timeout: 2h}
# retention: 30d
# listen: 127.0.0.1:8750
