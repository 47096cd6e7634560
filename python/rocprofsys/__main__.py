from rocsys.__main__ import main

main()
