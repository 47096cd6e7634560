with Ada.Text_IO;

procedure Faults is
   pragma Suppress (Access_Check);
   type Pointer is access Integer;
   Nowhere : Pointer with Volatile;

   function Read (Place : Pointer) return Integer with No_Inline is
   begin
      return Place.all + 1;
   exception
      when others => return -1;
   end Read;
begin
   Ada.Text_IO.Put_Line (Read (Nowhere)'Image);
end Faults;
