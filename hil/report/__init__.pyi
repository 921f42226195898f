from .folder import check_free as check_free
from .junit import junit_report as junit_report
from .records import detection_json as detection_json, lesson_json as lesson_json, result_json as result_json
from .stress_file import free_name as free_name
from .sweep_files import combination_record as combination_record
from .terminal.homes import (
    show_disaggregation as show_disaggregation,
    show_survey as show_survey,
    show_training as show_training,
    table_json as table_json,
)
from .terminal.layout import new_console as new_console, table as table
from .terminal.monitor import live_view as live_view, plain_lines as plain_lines, print_json as print_json
from .terminal.recordings import (
    show_detection as show_detection,
    show_lessons as show_lessons,
    show_total as show_total,
    show_twin as show_twin,
    twin_json as twin_json,
)
from .terminal.rig import show_rig as show_rig
from .terminal.run import show_result as show_result, show_tally as show_tally
from .terminal.stress import show_stress as show_stress
from .terminal.sweep import breakages as breakages, show_sweep as show_sweep
