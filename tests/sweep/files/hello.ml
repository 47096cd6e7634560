let rec deep n = 1 + deep n let () = try print_int (deep 0) with Stack_overflow -> print_string "deep"
