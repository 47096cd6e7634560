//! The tables of version 3 of rocpd, which ROCprofiler-SDK defines, and a few views on them.

/// After `id` and `guid`. A column is an integer, unless a mark says that it is a text (`$`), JSON (`#`)
/// or a real number (`.`).
const TABLES: [(&str, &str); 19] = [
    ("string", "$string"),
    (
        "info_node",
        "hash $machine_id $system_name $hostname $release $version $hardware_name $domain_name",
    ),
    ("info_process", "nid ppid pid init fini start end $command #environment #extdata"),
    ("info_thread", "nid ppid pid tid $name start end #extdata"),
    (
        "info_agent",
        "nid pid $type absolute_index logical_index type_index uuid $name $model_name $vendor_name $product_name $user_name #extdata",
    ),
    ("info_queue", "nid pid $name #extdata"),
    ("info_stream", "nid pid $name #extdata"),
    (
        "info_pmc",
        "nid pid agent_id $target_arch event_code instance_id $name $symbol $description $long_description $component $units $value_type $block $expression is_constant is_derived #extdata",
    ),
    (
        "info_code_object",
        "nid pid agent_id $uri load_base load_size load_delta $storage_type #extdata",
    ),
    (
        "info_kernel_symbol",
        "nid pid code_object_id $kernel_name $display_name kernel_object kernarg_segment_size kernarg_segment_alignment group_segment_size private_segment_size sgpr_count arch_vgpr_count accum_vgpr_count #extdata",
    ),
    ("track", "nid pid tid name_id #extdata"),
    (
        "event",
        "category_id stack_id parent_stack_id correlation_id #call_stack #line_info #extdata",
    ),
    ("arg", "event_id position $type $name $value #extdata"),
    ("pmc_event", "event_id pmc_id .value #extdata"),
    ("region", "nid pid tid start end name_id event_id #extdata"),
    ("sample", "track_id timestamp event_id #extdata"),
    (
        "kernel_dispatch",
        "nid pid tid agent_id kernel_id dispatch_id queue_id stream_id start end private_segment_size group_segment_size workgroup_size_x workgroup_size_y workgroup_size_z grid_size_x grid_size_y grid_size_z region_name_id event_id #extdata",
    ),
    (
        "memory_copy",
        "nid pid tid start end name_id dst_agent_id dst_address src_agent_id src_address size queue_id stream_id region_name_id event_id #extdata",
    ),
    (
        "memory_allocate",
        "nid pid tid agent_id $type $level start end address size queue_id stream_id event_id #extdata",
    ),
];

/// For people with only SQLite. The tools of rocpd bring their own.
const VIEWS: &str = "
CREATE VIEW regions AS SELECT r.id, c.string AS category, n.string AS name, p.pid, t.tid, r.start, r.end,
    r.end - r.start AS duration, r.event_id, e.stack_id, e.parent_stack_id
FROM rocpd_region r JOIN rocpd_event e ON e.id = r.event_id JOIN rocpd_string n ON n.id = r.name_id
    JOIN rocpd_string c ON c.id = e.category_id JOIN rocpd_info_process p ON p.id = r.pid
    JOIN rocpd_info_thread t ON t.id = r.tid;
CREATE VIEW samples AS SELECT s.id, c.string AS category, n.string AS name, p.pid, t.tid, s.timestamp,
    s.event_id, e.call_stack, e.extdata
FROM rocpd_sample s JOIN rocpd_event e ON e.id = s.event_id JOIN rocpd_track k ON k.id = s.track_id
    JOIN rocpd_string n ON n.id = k.name_id JOIN rocpd_string c ON c.id = e.category_id
    JOIN rocpd_info_process p ON p.id = k.pid JOIN rocpd_info_thread t ON t.id = k.tid;
CREATE VIEW kernels AS SELECT k.id, s.display_name AS name, p.pid, a.type_index AS agent_type_index, k.start,
    k.end, k.end - k.start AS duration
FROM rocpd_kernel_dispatch k JOIN rocpd_info_kernel_symbol s ON s.id = k.kernel_id
    JOIN rocpd_info_agent a ON a.id = k.agent_id JOIN rocpd_info_process p ON p.id = k.pid;
";

fn column(marked: &str) -> String {
    let (kind, name) = match marked.split_at(1) {
        ("$", name) => ("TEXT", name),
        ("#", name) => ("JSONB DEFAULT '{}'", name),
        (".", name) => ("REAL", name),
        // A recording is of one node.
        _ if marked == "nid" => ("INTEGER DEFAULT 1", marked),
        _ => ("INTEGER", marked),
    };
    format!(", \"{name}\" {kind}")
}

/// What ends the name of each table.
pub fn suffix(guid: &str) -> String {
    format!("_{}", guid.replace('-', "_"))
}

/// `guid` has only hexadecimal digits and dashes.
pub fn statements(guid: &str) -> String {
    let suffix = suffix(guid);
    let table = |name: &str, columns: String| {
        format!(
            "CREATE TABLE rocpd_{name}{suffix} (id INTEGER PRIMARY KEY{columns}); CREATE VIEW rocpd_{name} AS SELECT * FROM rocpd_{name}{suffix};"
        )
    };
    let tables = TABLES.map(|(name, columns)| {
        table(
            name,
            format!(
                ", guid TEXT DEFAULT '{guid}'{}",
                String::from_iter(columns.split(' ').map(column))
            ),
        )
    });
    let metadata = format!(
        "INSERT INTO rocpd_metadata{suffix} (tag, value) VALUES ('schema_version', '3'), ('uuid', '{suffix}'), ('guid', '{guid}');"
    );
    [table("metadata", ", tag TEXT, value TEXT".into()), tables.concat(), metadata, VIEWS.into()]
        .concat()
}
