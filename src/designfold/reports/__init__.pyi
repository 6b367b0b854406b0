from .catalog.files import MAP_FILES, write_map
from .catalog.parts import summarize_catalog
from .catalog.summary import summarize_map
from .notebook import render_notebook_html
from .output_directory import check_output_directory
from .region.files import list_region_files, write_region
from .region.summary import summarize_region
from .structure.files import list_structure_files, write_design, write_report, write_results
from .structure.summary import summarize_structure
from .study.files import STUDY_FILES, list_study_files, write_study, write_trials
from .study.summary import summarize_study
from .text import Answer, Notes, Summary, TextTable

__all__ = [
    "MAP_FILES",
    "STUDY_FILES",
    "Answer",
    "Notes",
    "Summary",
    "TextTable",
    "check_output_directory",
    "list_region_files",
    "list_structure_files",
    "list_study_files",
    "render_notebook_html",
    "summarize_catalog",
    "summarize_map",
    "summarize_region",
    "summarize_structure",
    "summarize_study",
    "write_design",
    "write_map",
    "write_region",
    "write_report",
    "write_results",
    "write_study",
    "write_trials",
]
