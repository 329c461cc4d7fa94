subdir('unit')
subdir('faults')
subdir('fuzz')
