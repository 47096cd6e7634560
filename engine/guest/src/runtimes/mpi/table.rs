//! The one table of MPI's functions, from which the wrappers of all bindings are made.

use rocsys_abi::fact::pattern::{ALL, FROM_ROOT, SOME};

use super::collectives::Volume::{self, *};

/// What a function does. The numbers are the indices of its C arguments.
#[derive(Clone, Copy)]
pub enum Role {
    Plain,
    Init,
    Finalize,
    Abort,
    Send {
        may_wait: bool,
    },
    Receive,
    Post,
    /// The source, the tag and the communicator of the receive follow one another, and then its
    /// status or, with `is_posted`, its request.
    Exchange {
        source: usize,
        is_posted: bool,
    },
    SendLater,
    ReceiveLater,
    Start,
    StartAll,
    FreeRequest,
    Match {
        has_flag: bool,
    },
    Probe,
    ReceiveMatched,
    PostMatched,
    Complete(Completes, Option<usize>),
    /// With the pattern of its blocking form, and the communicator. A root comes just before that.
    Collective {
        pattern: i32,
        communicator: usize,
        has_root: bool,
        volume: Volume,
    },
    /// All members of the first argument make the call.
    NewCommunicator(usize),
    /// Only those of the result do.
    CommunicatorOfGroup(usize),
    CopyCommunicator(usize),
    FreeCommunicator,
    Spawn {
        is_multiple: bool,
    },
    OpenSession,
    CloseSession,
    /// The communicator, and the window.
    NewWindow(usize, usize),
    /// The count of the origin, whose type follows; the target; and the window.
    Access {
        is_put: bool,
        count: usize,
        target: usize,
        window: usize,
    },
    /// The count, whose type follows.
    File(usize),
}

/// Which of some requests a call completes. The role says where a test has its flag.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Completes {
    One,
    All,
    Any,
    Several,
}

const fn collective(pattern: i32, communicator: usize, volume: Volume) -> Role {
    Role::Collective { pattern, communicator, has_root: false, volume }
}

const fn rooted(pattern: i32, communicator: usize, volume: Volume) -> Role {
    Role::Collective { pattern, communicator, has_root: true, volume }
}

/// Without `MPI_`. Functions that only convert a handle, read the clock or describe a type are left
/// out, and so is any whose result is not an integer.
#[rustfmt::skip]
pub const FUNCTIONS: &[(&str, Role)] = &[
    ("Init Init_thread", Role::Init),
    ("Finalize", Role::Finalize),
    ("Abort", Role::Abort),
    ("Send Ssend", Role::Send { may_wait: true }),
    ("Bsend Rsend Isend Ibsend Issend Irsend", Role::Send { may_wait: false }),
    ("Recv", Role::Receive),
    ("Irecv", Role::Post),
    ("Sendrecv", Role::Exchange { source: 8, is_posted: false }),
    ("Sendrecv_replace", Role::Exchange { source: 5, is_posted: false }),
    ("Isendrecv", Role::Exchange { source: 8, is_posted: true }),
    ("Isendrecv_replace", Role::Exchange { source: 5, is_posted: true }),
    ("Send_init Bsend_init Ssend_init Rsend_init", Role::SendLater),
    ("Recv_init", Role::ReceiveLater),
    ("Start", Role::Start),
    ("Startall", Role::StartAll),
    ("Request_free", Role::FreeRequest),
    ("Mprobe", Role::Match { has_flag: false }),
    ("Improbe", Role::Match { has_flag: true }),
    ("Probe", Role::Probe),
    ("Mrecv", Role::ReceiveMatched),
    ("Imrecv", Role::PostMatched),
    ("Wait", Role::Complete(Completes::One, None)),
    ("Test", Role::Complete(Completes::One, Some(1))),
    ("Waitall", Role::Complete(Completes::All, None)),
    ("Testall", Role::Complete(Completes::All, Some(2))),
    ("Waitany", Role::Complete(Completes::Any, None)),
    ("Testany", Role::Complete(Completes::Any, Some(3))),
    ("Waitsome Testsome", Role::Complete(Completes::Several, None)),
    ("Barrier Ibarrier", collective(ALL, 0, Nothing)),
    ("Bcast Ibcast", rooted(FROM_ROOT, 4, Block(1))),
    ("Reduce Ireduce", rooted(SOME, 6, Block(2))),
    ("Allreduce Iallreduce", collective(ALL, 5, Block(2))),
    ("Scan Iscan Exscan Iexscan", collective(SOME, 5, Block(2))),
    ("Reduce_scatter_block Ireduce_scatter_block", collective(ALL, 5, BlockForEach(2))),
    ("Reduce_scatter Ireduce_scatter", collective(SOME, 5, Counts(2))),
    ("Gather Igather", rooted(SOME, 7, Gathered)),
    ("Gatherv Igatherv", rooted(SOME, 8, GatheredV)),
    ("Allgather Iallgather", collective(ALL, 6, Gathered)),
    ("Allgatherv Iallgatherv", collective(SOME, 7, GatheredV)),
    ("Scatter Iscatter", rooted(FROM_ROOT, 7, Scattered)),
    ("Scatterv Iscatterv", rooted(FROM_ROOT, 8, ScatteredV)),
    ("Alltoall Ialltoall", collective(ALL, 6, BlockForEach(4))),
    ("Alltoallv Ialltoallv", collective(SOME, 8, Exchanged { has_types: false })),
    ("Alltoallw Ialltoallw", collective(SOME, 8, Exchanged { has_types: true })),
    ("Comm_create Cart_sub Intercomm_merge", Role::NewCommunicator(2)),
    ("Comm_split", Role::NewCommunicator(3)),
    ("Comm_split_type", Role::NewCommunicator(4)),
    ("Cart_create Graph_create", Role::NewCommunicator(5)),
    ("Comm_create_group", Role::CommunicatorOfGroup(3)),
    ("Comm_accept Comm_connect Comm_create_from_group", Role::CommunicatorOfGroup(4)),
    ("Intercomm_create", Role::CommunicatorOfGroup(5)),
    ("Intercomm_create_from_groups", Role::CommunicatorOfGroup(7)),
    ("Comm_spawn", Role::Spawn { is_multiple: false }),
    ("Comm_spawn_multiple", Role::Spawn { is_multiple: true }),
    ("Session_init", Role::OpenSession),
    ("Session_finalize", Role::CloseSession),
    ("Dist_graph_create", Role::NewCommunicator(8)),
    ("Dist_graph_create_adjacent", Role::NewCommunicator(9)),
    ("Comm_dup Comm_idup", Role::CopyCommunicator(1)),
    ("Comm_dup_with_info Comm_idup_with_info", Role::CopyCommunicator(2)),
    ("Comm_free Comm_disconnect", Role::FreeCommunicator),
    ("Win_create", Role::NewWindow(4, 5)),
    ("Win_allocate Win_allocate_shared", Role::NewWindow(3, 5)),
    ("Win_create_dynamic", Role::NewWindow(1, 2)),
    ("Put Rput", Role::Access { is_put: true, count: 1, target: 3, window: 7 }),
    ("Get Rget", Role::Access { is_put: false, count: 1, target: 3, window: 7 }),
    ("Accumulate Raccumulate", Role::Access { is_put: true, count: 1, target: 3, window: 8 }),
    ("Get_accumulate Rget_accumulate", Role::Access { is_put: false, count: 4, target: 6, window: 11 }),
    ("File_read File_read_all File_read_shared File_read_ordered File_read_all_begin
      File_read_ordered_begin File_iread File_iread_all File_iread_shared File_write File_write_all
      File_write_shared File_write_ordered File_write_all_begin File_write_ordered_begin File_iwrite
      File_iwrite_all File_iwrite_shared", Role::File(2)),
    ("File_read_at File_read_at_all File_read_at_all_begin File_iread_at File_iread_at_all File_write_at
      File_write_at_all File_write_at_all_begin File_iwrite_at File_iwrite_at_all", Role::File(3)),
    ("File_open File_close File_delete File_sync File_seek File_seek_shared File_preallocate
      File_set_size File_get_size File_set_view File_get_view File_set_info File_get_info
      File_set_atomicity File_get_atomicity File_get_amode File_get_group File_get_position
      File_get_position_shared File_get_byte_offset File_read_all_end File_read_at_all_end
      File_read_ordered_end File_write_all_end File_write_at_all_end File_write_ordered_end
      File_set_errhandler File_get_errhandler File_create_errhandler File_call_errhandler
      Iprobe Cancel Test_cancelled Request_get_status Get_count Get_elements Get_elements_x
      Grequest_start Grequest_complete Status_set_cancelled Status_set_elements Status_set_elements_x
      Buffer_attach Buffer_detach Alloc_mem Free_mem Get_address Reduce_local
      Pack Pack_size Pack_external Pack_external_size Unpack Unpack_external
      Comm_rank Comm_size Comm_group Comm_compare Comm_remote_group Comm_remote_size Comm_test_inter
      Comm_get_parent Comm_join Comm_set_name Comm_get_name Comm_set_info Comm_get_info Comm_set_attr
      Comm_get_attr Comm_delete_attr Comm_create_keyval Comm_free_keyval Comm_set_errhandler
      Comm_get_errhandler Comm_create_errhandler Comm_call_errhandler
      Group_compare Group_difference Group_excl Group_free Group_incl Group_intersection
      Group_range_excl Group_range_incl Group_rank Group_size Group_translate_ranks Group_union
      Cart_coords Cart_get Cart_map Cart_rank Cart_shift Cartdim_get Dims_create Topo_test Graph_get
      Graph_map Graph_neighbors Graph_neighbors_count Graphdims_get Dist_graph_neighbors
      Dist_graph_neighbors_count
      Win_free Win_fence Win_start Win_complete Win_post Win_wait Win_test Win_lock Win_unlock
      Win_lock_all Win_unlock_all Win_flush Win_flush_all Win_flush_local Win_flush_local_all Win_sync
      Win_attach Win_detach Win_shared_query Win_get_group Win_set_name Win_get_name Win_set_info
      Win_get_info Win_set_attr Win_get_attr Win_delete_attr Win_create_keyval Win_free_keyval
      Win_set_errhandler Win_get_errhandler Win_create_errhandler Win_call_errhandler
      Fetch_and_op Compare_and_swap Op_create Op_free Op_commutative
      Info_create Info_delete Info_dup Info_free Info_get Info_get_nkeys Info_get_nthkey
      Info_get_valuelen Info_set Error_class Error_string Add_error_class Add_error_code
      Add_error_string Errhandler_free Open_port Close_port Publish_name Unpublish_name Lookup_name
      Get_processor_name Get_version Get_library_version Query_thread Is_thread_main
      Neighbor_allgather Ineighbor_allgather Neighbor_allgatherv Ineighbor_allgatherv Neighbor_alltoall
      Ineighbor_alltoall Neighbor_alltoallv Ineighbor_alltoallv Neighbor_alltoallw Ineighbor_alltoallw
      Barrier_init Bcast_init Reduce_init Allreduce_init Scan_init Exscan_init Reduce_scatter_init
      Reduce_scatter_block_init Gather_init Gatherv_init Allgather_init Allgatherv_init Scatter_init
      Scatterv_init Alltoall_init Alltoallv_init Alltoallw_init Group_from_session_pset
      Psend_init Precv_init Pready Pready_range Pready_list Parrived", Role::Plain),
];
