with Ada.Text_IO;
with Ada.Unchecked_Conversion;

procedure Faults is
   type Pointer is access Integer;
   function To_Pointer is new Ada.Unchecked_Conversion (Long_Integer, Pointer);
   Nowhere : Pointer := To_Pointer (8) with Volatile;

   function Read (Place : Pointer) return Integer with No_Inline is
   begin
      return Place.all + 1;
   exception
      when others => return -1;
   end Read;
begin
   Ada.Text_IO.Put_Line (Read (Nowhere)'Image);
end Faults;
