from .folder import listing_results as listing_results
from .junit import junit_report as junit_report
from .records import (
    comparison_json as comparison_json,
    detection_json as detection_json,
    fit_json as fit_json,
    folder_json as folder_json,
    profile_json as profile_json,
    result_json as result_json,
    table_json as table_json,
    teach_json as teach_json,
    update_json as update_json,
)
from .stress_file import free_name as free_name
from .sweep_files import combination_record as combination_record
from .sweep_tables import breakages as breakages
from .tables import passed_over_notes as passed_over_notes, shortfall as shortfall
from .terminal.experiments import show_stress as show_stress, show_sweep as show_sweep
from .terminal.fit import show_fit as show_fit
from .terminal.homes import (
    show_disaggregation as show_disaggregation,
    show_survey as show_survey,
    show_training as show_training,
)
from .terminal.layout import new_console as new_console, show_table as show_table, table as table
from .terminal.monitor import live_view as live_view, plain_lines as plain_lines
from .terminal.profile import show_profile as show_profile
from .terminal.recordings import (
    show_detection as show_detection,
    show_folder as show_folder,
    show_teaching as show_teaching,
    show_total as show_total,
)
from .terminal.rig import show_rig as show_rig
from .terminal.run import result_text as result_text, show_result as show_result
from .terminal.suites import show_comparison as show_comparison, show_tally as show_tally
